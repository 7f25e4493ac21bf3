"""Gold questions (practice, qualification or gold): pairs with known answers, stored as `Check` rows."""
