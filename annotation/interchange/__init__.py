"""Files of Quepid and of OpenSearch's Search Relevance Workbench, and `_rank_eval` requests."""
