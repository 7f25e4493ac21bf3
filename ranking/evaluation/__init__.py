"""Measuring rankers on labelled topics: reranking, results by layer, and the job behind `evaluate`."""
