"""The tools and the contract that they share. Nothing here knows of the app."""
