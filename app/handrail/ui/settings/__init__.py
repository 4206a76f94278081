"""Screens for setting Handrail up."""
