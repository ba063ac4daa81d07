"""From video of a road to metres of cracking in each section. docs/survey.md has the method."""
