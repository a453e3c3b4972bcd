// Opens each signed note under a verifier key, as an outsider would, and prints its origin.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"golang.org/x/mod/sumdb/note"
)

func main() {
	verifier, err := note.NewVerifier(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range os.Args[2:] {
		data, err := os.ReadFile(path)
		if err != nil {
			log.Fatal(err)
		}
		opened, err := note.Open(data, note.VerifierList(verifier))
		if err != nil {
			fmt.Println("refused")
			continue
		}
		fmt.Println(strings.SplitN(opened.Text, "\n", 2)[0])
	}
}
