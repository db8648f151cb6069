"""The public estimators, which are thin scikit-learn faces; and model files."""
