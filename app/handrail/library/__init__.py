"""Handrail in other programs. `handrail` itself offers the public names."""
