package vfs

// WithoutSync returns a file system whose syncs do nothing, for data that is thrown away when the process ends.
func WithoutSync(fs FS) FS { return unsyncedFS{fs} }

type unsyncedFS struct{ FS }

func (u unsyncedFS) Create(path string) (File, error) { return unsynced(u.FS.Create(path)) }
func (u unsyncedFS) Open(path string) (File, error)   { return unsynced(u.FS.Open(path)) }
func (unsyncedFS) SyncDir(string) error               { return nil }

type unsyncedFile struct{ File }

func unsynced(file File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return unsyncedFile{file}, nil
}

func (unsyncedFile) Sync() error { return nil }
