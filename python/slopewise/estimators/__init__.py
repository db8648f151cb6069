"""The public estimators: thin scikit-learn faces on a stream and the shared inference."""
