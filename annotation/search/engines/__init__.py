"""Runs from a team's own OpenSearch, Elasticsearch or Solr, queried live or imported from saved responses."""

ENGINE_NAMES = {"opensearch": "OpenSearch", "elasticsearch": "Elasticsearch", "solr": "Solr"}
