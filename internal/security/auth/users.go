package auth

import (
	"fmt"
	"strings"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/textfile"
)

// maxFileBytes bounds a file of users or a JAAS file, at about 100,000 users.
const maxFileBytes = 8 << 20

type user struct{ name, password string }

// readUsers returns the users in minnow.users, followed by the users in minnow.users.file.
func readUsers(settings *config.Settings) ([]user, error) {
	seen := make(map[string]bool)
	users, err := parseUsers(config.Users.Get(settings), seen)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.Users, err)
	}
	path := config.UsersFile.Get(settings)
	if path == "" {
		return users, nil
	}
	var more []user
	text, err := textfile.Read(path, maxFileBytes)
	if err == nil {
		more, err = parseUsers(string(text), seen)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %q: %w", config.UsersFile, path, err)
	}
	return append(users, more...), nil
}

// parseUsers reads a NAME:PASSWORD from each line that is not blank or a comment.
// It adds the names to seen. A name that is already there is an error.
func parseUsers(text string, seen map[string]bool) (users []user, err error) {
	for index, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		name, password, _ := strings.Cut(line, ":")
		u := user{strings.TrimSpace(name), strings.TrimSpace(password)}
		switch {
		case u.name == "" || u.password == "" || strings.Contains(line, "\x00"):
			return nil, fmt.Errorf("line %d is not NAME:PASSWORD in UTF-8", index+1)
		case seen[u.name]:
			return nil, fmt.Errorf("line %d names a user for the second time", index+1)
		}
		seen[u.name], users = true, append(users, u)
	}
	return users, nil
}
