// Package scenarios tests the APIs from outside: each test sends requests to a real
// broker and checks what comes back. A file covers one API or family.
package scenarios
