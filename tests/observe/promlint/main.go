// Command promlint checks the metrics on standard input with the linter of `promtool check metrics`.
package main

import (
	"log"
	"os"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
)

func main() {
	problems, err := promlint.New(os.Stdin).Lint()
	if err != nil || len(problems) > 0 {
		log.Fatal(err, problems)
	}
}
