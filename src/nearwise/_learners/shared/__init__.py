"""What the learners share: the estimator contract, their checked input and their coordinates."""
