"""Pay rates, the payment sheet and recorded payments."""
