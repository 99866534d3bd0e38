package datadir

// ClockPath returns the path of the data clock's file.
func (s *Stopped) ClockPath() string { return s.dir.ClockPath() }
