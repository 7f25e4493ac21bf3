"""The training loop and driver, and the fine-tuning of rankers. Only `tasks` and `storage` use the ORM."""
