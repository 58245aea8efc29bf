package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// reach adds to franz-go's options the brokers, and what CLIENT_SETTINGS says under librdkafka's names.
func (f franz) reach(options ...kgo.Opt) []kgo.Opt {
	given := map[string]string{}
	for _, line := range strings.Split(os.Getenv("CLIENT_SETTINGS"), "\n") {
		name, value, _ := strings.Cut(line, "=")
		given[name] = value
	}
	if file := given["ssl.ca.location"]; file != "" {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(file)))
		if own := given["ssl.certificate.location"]; own != "" {
			config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(own, given["ssl.key.location"]))}
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	user, password := given["sasl.username"], given["sasl.password"]
	mechanisms := map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
	}
	if mechanism, isGiven := mechanisms[given["sasl.mechanism"]]; isGiven {
		options = append(options, kgo.SASL(mechanism))
	}
	return append(options, kgo.SeedBrokers(f.brokers))
}
