"""One file that lets a federation be audited when its members and its chain node are gone."""
