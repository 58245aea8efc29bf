package main

import (
	"context"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franz struct{ target }

func (f franz) produce(codec string, records []record) {
	compression := map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}[codec]
	producer := must(kgo.NewClient(f.reach(kgo.ProducerBatchCompression(compression))...))
	defer producer.Close()
	var batch []*kgo.Record
	for _, r := range records {
		headers := []kgo.RecordHeader{{Key: header, Value: r.origin}}
		batch = append(batch, &kgo.Record{Topic: f.topic, Timestamp: r.time, Key: r.key, Headers: headers, Value: r.value})
	}
	check(producer.ProduceSync(context.Background(), batch...).FirstErr())
}

func (f franz) member(group string, more ...kgo.Opt) []kgo.Opt {
	if os.Getenv("GROUP_PROTOCOL") == "consumer" {
		more = append(more, kgo.ServerSideBalancer())
	}
	return append(f.reach(more...),
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics(f.topic),
		kgo.DisableAutoCommit(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(heartbeat),
		kgo.HeartbeatInterval(heartbeat),
	)
}

func take(poll func(context.Context, int) kgo.Fetches, count int) (records []*kgo.Record) {
	for len(records) < count {
		fetches := poll(context.Background(), count-len(records))
		check(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func (f franz) consume(group string, count int) {
	consumer := must(kgo.NewClient(f.member(group)...))
	defer consumer.Close()
	records := take(consumer.PollRecords, count)
	for _, r := range records {
		show(r.Partition, r.Offset, record{r.Timestamp, r.Key, r.Headers[0].Value, r.Value})
	}
	check(consumer.CommitRecords(context.Background(), records...))
}

func (f franz) copy(group string, count int) {
	session := must(kgo.NewGroupTransactSession(f.member(group, kgo.TransactionalID(group))...))
	defer session.Close()
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		var batch []*kgo.Record
		for _, r := range take(session.PollRecords, count) {
			batch = append(batch, &kgo.Record{
				Topic: f.topic + ".copy", Timestamp: r.Timestamp, Key: r.Key, Headers: r.Headers, Value: r.Value,
			})
		}
		check(session.Begin())
		check(session.ProduceSync(context.Background(), batch...).FirstErr())
		if must(session.End(context.Background(), end)) != bool(end) {
			log.Panic("the transaction did not end as asked")
		}
	}
}
