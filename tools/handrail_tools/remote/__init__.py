"""HTTP endpoints and other agents as tools."""
