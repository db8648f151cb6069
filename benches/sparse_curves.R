# Predictions for the fresh rows of a sample of sparse_curves.py, from least squares on refund's fpca.sc scores.
suppressMessages(library(refund))
folder <- commandArgs(trailingOnly = TRUE)[1]
X <- as.matrix(read.table(file.path(folder, "X.txt"), na.strings = "nan"))
y <- scan(file.path(folder, "y.txt"), quiet = TRUE)
training <- seq_along(y)
fitted <- function(...) fpca.sc(Y = X[training, ], Y.pred = X, ...)$scores
# It refuses if it finds no noise and has more components than a curve has readings.
scores <- cbind(1, tryCatch(fitted(), error = function(e) fitted(npc = 3)))
write(scores[-training, ] %*% lm.fit(scores[training, ], y)$coefficients, file.path(folder, "out.txt"), ncolumns = 1)
