"""User accounts: sign-in, guests, sign-in links and a site's first admin."""
