"""Study membership: invite links, Prolific, consent, roles, account recovery and erasure."""
