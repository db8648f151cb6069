# mgcv's linear predictors for the fresh rows of a sample of terms.py. Arguments: its folder, kind and family.
suppressMessages(library(mgcv))
given <- commandArgs(trailingOnly = TRUE)
X <- as.matrix(read.table(file.path(given[1], "X.txt")))
y <- as.matrix(read.table(file.path(given[1], "y.txt")))
kind <- given[2]
n <- nrow(y)
points <- 40

columns <- function(rows) {
  x <- X[rows, 1:points]
  z <- X[rows, ncol(X)]
  list(
    x = x, t = matrix((1:points - 0.5) / points, length(rows), points, byrow = TRUE), share = 0 * x + 1 / points,
    xdt = x / points, first = x * (z == 0) / points, second = x * (z == 1) / points, z = z,
    id = factor(z, levels = unique(X[, ncol(X)]))
  )
}

slope <- "s(t, by = xdt, k = 20)"
terms <- switch(kind,
  plain = slope,
  smooth = c(slope, "s(z, k = 20)"),
  seasons = c(slope, sprintf("s(z, bs = 'cr', k = %d)", if (n > 1000) 120 else 20)),
  nonlinear = "te(x, t, by = share, k = c(8, 8))",
  by_level = c("s(t, by = first, k = 20)", "s(t, by = second, k = 20)", "z"),
  subjects = c(slope, "s(id, bs = 're')")
)
family <- switch(given[3], squared = gaussian(), poisson = poisson(), logistic = binomial(), gamma = Gamma("log"), cox = cox.ph())
training <- c(columns(1:n), list(y = y[, 1], w = if (ncol(y) > 1) y[, 2] else rep(1, n)))
fitter <- if (n > 1000 && given[3] != "cox") function(...) bam(..., method = "fREML") else function(...) gam(..., method = "REML")
fit <- do.call(fitter, list(reformulate(terms, "y"), family = family, data = training, weights = training$w, drop.unused.levels = FALSE))
write(predict(fit, columns((n + 1):nrow(X))), file.path(given[1], "out.txt"), ncolumns = 1)
