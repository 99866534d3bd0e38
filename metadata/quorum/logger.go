package quorum

import (
	"context"
	"fmt"
	"log/slog"
)

// raftLogger is a raft.Logger. The library logs every step of an election at info level, which
// is noise to an operator, so those lines go to the debug level.
type raftLogger struct {
	logger *slog.Logger
}

func (l raftLogger) Debug(args ...any)                   { l.log(slog.LevelDebug, "%s", fmt.Sprint(args...)) }
func (l raftLogger) Debugf(format string, args ...any)   { l.log(slog.LevelDebug, format, args...) }
func (l raftLogger) Info(args ...any)                    { l.Debug(args...) }
func (l raftLogger) Infof(format string, args ...any)    { l.Debugf(format, args...) }
func (l raftLogger) Warning(args ...any)                 { l.Warningf("%s", fmt.Sprint(args...)) }
func (l raftLogger) Warningf(format string, args ...any) { l.log(slog.LevelWarn, format, args...) }
func (l raftLogger) Error(args ...any)                   { l.Errorf("%s", fmt.Sprint(args...)) }
func (l raftLogger) Errorf(format string, args ...any)   { l.log(slog.LevelError, format, args...) }
func (l raftLogger) Fatal(args ...any)                   { l.Panic(args...) }
func (l raftLogger) Fatalf(format string, args ...any)   { l.Panicf(format, args...) }
func (l raftLogger) Panic(args ...any)                   { panic(fmt.Sprint(args...)) }
func (l raftLogger) Panicf(format string, args ...any)   { panic(fmt.Sprintf(format, args...)) }

func (l raftLogger) log(level slog.Level, format string, args ...any) {
	if ctx := context.Background(); l.logger.Enabled(ctx, level) {
		l.logger.Log(ctx, level, "raft", "event", fmt.Sprintf(format, args...))
	}
}
