package datadir

// restrict leaves the access list as fsutil.MakePrivateDir found or made it.
func restrict(string, bool) {}

// inheritOwner has nothing to do: new files inherit the folder's access list.
func inheritOwner(string) error { return nil }
