"""Prints the peers' figures that test_real_responses.py holds. It needs spm1d, and R with lme4.

python tests/references/responses.py FOLDER
"""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

LMER = """
d <- read.csv(commandArgs(TRUE)[1])
slope <- function(i) lme4::fixef(lme4::lmer(d[[paste0("signal_", i)]] ~ lick_rate + (1 | mouse), d))[2]
cat(round(sapply(seq(1, 43, 2), slope), 2), sep = ", ")
"""

if __name__ == "__main__":
    import spm1d

    folder = Path(sys.argv[1])
    steps = pd.read_csv(folder / "gait.csv").query("subject == 's0'")
    found = spm1d.stats.regress(steps.filter(like="force_").to_numpy(), steps.speed.to_numpy())
    print([cluster.endpoints for cluster in found.inference(0.05, two_tailed=True).clusters], flush=True)
    subprocess.run([os.environ.get("RSCRIPT", "Rscript"), "-e", LMER, folder / "photometry.csv"], check=True)
