# Times mgcv on curves written by benches/peers.py, and writes back the slope with its standard errors.
# Arguments: a folder holding X and y as raw doubles, the number of rows, "gam" or "bam", and a family.
suppressPackageStartupMessages({ library(mgcv); library(splines) })
arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], name)
n <- as.integer(arguments[2])
y <- readBin(path("y"), "double", n)
X <- matrix(readBin(path("X"), "double", file.size(path("X")) / 8), nrow = n, byrow = TRUE)
grid <- seq(0, 1, length.out = ncol(X))
weights <- c(0.5, rep(1, ncol(X) - 2), 0.5) / (ncol(X) - 1)

matrix_smooth <- function() {
  data <- list(y = y, at = matrix(grid, n, ncol(X), byrow = TRUE), L = X * rep(weights, each = n))
  fit <- gam(y ~ s(at, by = L, k = 30), data = data, family = arguments[4], method = "REML")
  list(fit = fit, basis = PredictMat(fit$smooth[[1]], data.frame(at = grid, L = 1)))
}
projected <- function() {
  basis <- splineDesign(seq(-3, 30) / 27, grid)
  Z <- X %*% (weights * basis)
  penalty <- crossprod(diff(diag(30), differences = 2))
  list(fit = bam(y ~ Z, paraPen = list(Z = list(penalty)), family = arguments[4]), basis = basis)
}
run <- if (arguments[3] == "gam") matrix_smooth else projected
times <- numeric(2)
for (i in 1:2) times[i] <- system.time(result <- run())[["elapsed"]]
errors <- sqrt(rowSums((result$basis %*% vcov(result$fit)[-1, -1]) * result$basis))
writeBin(c(min(times), coef(result$fit)[[1]], result$basis %*% coef(result$fit)[-1], errors), path("result"))
