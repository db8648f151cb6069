"""From sums to ``Results``: covariance, bands, tests, prediction intervals and novelty."""
