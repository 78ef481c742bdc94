"""The handout's plain networks, its ten crops and its batch norm."""
