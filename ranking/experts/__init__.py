"""Dense retrieval with a mixture of experts over Bloom's levels, and re-ranking by a user's expertise."""
