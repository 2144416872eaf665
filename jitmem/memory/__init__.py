"""The bank, retrieval, the curator and the judge."""
