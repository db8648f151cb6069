"""Lifetimes with ties, strata and weights; as a script, it prints what R's coxph makes of them."""

import subprocess
import tempfile

import numpy as np

SCRIPT = """
library(survival)
d <- read.table(commandArgs(TRUE)[1], col.names = c(paste0("x", 1:6), "time", "event", "stratum", "weight"))
X <- as.matrix(d[, 1:6])
strict <- coxph.control(eps = 1e-12, toler.chol = 1e-14, iter.max = 100)
plain <- coxph(Surv(time, event) ~ X, d, control = strict)
whole <- coxph(Surv(time, event) ~ X + strata(stratum), d, weights = weight, control = strict)
first <- summary(survfit(plain, d), times = c(1, 5, 20))$surv[, 1]
for (found in list(coef(plain), sqrt(diag(vcov(plain))), coef(whole), first, concordance(plain)$concordance))
  cat(sprintf("%.10f", found), sep = ", ", fill = 200)
"""


def lifetimes():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 6)).cumsum(1)
    strata, weights = rng.integers(0, 3, 400), rng.uniform(0.5, 2, 400)
    times = np.ceil(rng.exponential(10 * np.exp(-X @ [0.5, 0, -0.3, -0.3, 0.1, 0.2] - strata / 3)))
    ends = rng.integers(1, 40, 400)
    return X, np.column_stack([np.minimum(times, ends), times <= ends]), strata, weights


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/rows.txt", np.column_stack(lifetimes()))
        subprocess.run(["Rscript", "-", f"{folder}/rows.txt"], input=SCRIPT, text=True, check=True)
