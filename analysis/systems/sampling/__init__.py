"""Drawing a sample of pairs for people to judge, and estimating the systems' scores from it."""
