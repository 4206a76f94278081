"""Applying one ChangeSet as a journaled compare-and-swap for each path.

New contents are staged first, in hidden directories on the project's own file system. Each path
is then switched by a rename, which moves whatever was there to a *slot* in the staging directory.
Originals stay in their slots until the commit, so a rollback is also renames and needs no space.
"""
