package main

// withSystemSpellings has nothing to add: Linux tells names apart by case, as the cell does.
func withSystemSpellings(list []string, _ string) []string { return list }
