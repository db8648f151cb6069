# refund's pffr on a sample of responses_peers.py. Arguments: its folder, and "none" or the curve's reach.
suppressMessages(library(refund))
given <- commandArgs(trailingOnly = TRUE)
Y <- as.matrix(read.table(file.path(given[1], "Y.txt")))
X <- as.matrix(read.table(file.path(given[1], "X.txt")))
t <- seq(0, 1, length.out = ncol(Y))
s <- seq(0, 1, length.out = max(ncol(X) - 3, 2))
data <- list(Y = Y, wave = X[, 1], peak = X[, 2], none = X[, 3])
if (given[2] != "none") data$curve <- X[, -(1:3)]
if (given[2] == "now") data$curve <- t(apply(data$curve, 1, function(row) approx(s, row, t)$y))
splines <- list(bs = "ps", m = list(c(2, 1), c(2, 1)), k = c(10, 10))
formula <- switch(given[2],
  none = Y ~ wave + peak + none,
  now = Y ~ wave + peak + none + curve,
  all = Y ~ wave + peak + none + ff(curve, xind = s, splinepars = splines),
  past = Y ~ wave + peak + none + ff(curve, xind = s, splinepars = splines, limits = "s<=t")
)
seconds <- system.time({
  fit <- pffr(formula, yind = t, data = data, algorithm = "bam", method = "fREML", bs.yindex = list(bs = "ps", k = 20, m = c(2, 1)))
  invisible(capture.output(bands <- coef(fit, n1 = length(t), n2 = 20)))
})[["elapsed"]]

# The slope of the last term, or of the first covariate, on the grids.
smooth <- fit$smooth[[if (given[2] == "none") 2 else length(fit$smooth)]]
at <- if (length(smooth$term) == 1) data.frame(t) else expand.grid(s, t)
names(at) <- smooth$term
at[[smooth$by]] <- 1
columns <- mgcv::PredictMat(smooth, at)
own <- smooth$first.para:smooth$last.para
errors <- sqrt(rowSums(columns %*% fit$Vp[own, own] * columns))
writeBin(c(seconds, columns %*% fit$coefficients[own], errors), file.path(given[1], "result"))
