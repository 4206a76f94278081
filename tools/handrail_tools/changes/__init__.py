"""ChangeSets: proposing, showing and landing them."""
