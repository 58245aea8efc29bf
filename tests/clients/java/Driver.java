import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka's Java client, old or new, behind the command line of ../README.md. */
final class Driver {
  private static final String HEADER = "origin";

  private final String brokers;
  private final String topic;
  private final Queue<ConsumerRecord<String, String>> polled = new ArrayDeque<>();

  private Driver(String brokers, String topic) {
    this.brokers = brokers;
    this.topic = topic;
  }

  public static void main(String[] arguments) throws InterruptedException, ExecutionException {
    var driver = new Driver(arguments[0], arguments[2]);
    switch (arguments[1]) {
      case "produce" -> driver.produce(arguments[3]);
      case "consume" -> driver.consume(arguments[3], Integer.parseInt(arguments[4]));
      case "copy" -> driver.copy(arguments[3], Integer.parseInt(arguments[4]));
      default -> throw new IllegalArgumentException(arguments[1]);
    }
  }

  private void produce(String codec) throws InterruptedException, ExecutionException {
    try (var producer = producer("compression.type", codec)) {
      var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines();
      for (var acknowledgement : lines.map(this::parse).map(producer::send).toList()) {
        acknowledgement.get();
      }
    }
  }

  private void consume(String group, int count) {
    try (var consumer = join(group)) {
      var records = take(consumer, count);
      for (var each : records) {
        var origin = new String(each.headers().lastHeader(HEADER).value(), UTF_8);
        System.out.printf(
            "%d\t%d\t%d\t%s\t%s\t%s%n",
            each.partition(), each.offset(), each.timestamp(), each.key(), origin, each.value());
      }
      consumer.commitSync(offsetsAfter(records));
    }
  }

  private void copy(String group, int count) {
    try (var producer = producer("transactional.id", group); var consumer = join(group)) {
      producer.initTransactions();
      for (var end : List.<Runnable>of(producer::commitTransaction, producer::abortTransaction)) {
        var records = take(consumer, count);
        producer.beginTransaction();
        for (var each : records) {
          producer.send(new ProducerRecord<>(
              topic + ".copy", null, each.timestamp(), each.key(), each.value(), each.headers()));
        }
        producer.flush();
        producer.sendOffsetsToTransaction(offsetsAfter(records), consumer.groupMetadata());
        end.run();
      }
    }
  }

  private ProducerRecord<String, String> parse(String line) {
    var fields = line.split("\t");
    var record = new ProducerRecord<>(topic, null, Long.valueOf(fields[0]), fields[1], fields[3]);
    record.headers().add(HEADER, fields[2].getBytes(UTF_8));
    return record;
  }

  private Map<String, Object> reach(Map<String, Object> own) {
    var settings = new HashMap<>(own);
    settings.put("bootstrap.servers", brokers);
    var given = System.getenv().getOrDefault("CLIENT_SETTINGS", "").lines();
    given.map(line -> line.split("=", 2)).forEach(pair -> settings.put(pair[0], pair[1]));
    return settings;
  }

  private KafkaProducer<String, String> producer(String setting, String value) {
    var settings = reach(Map.of("enable.idempotence", true, setting, value));
    return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
  }

  private KafkaConsumer<String, String> join(String group) {
    var settings = reach(Map.of(
        "group.id", group,
        "auto.offset.reset", "earliest",
        "enable.auto.commit", false,
        "isolation.level", "read_committed"));
    var protocol = System.getenv("GROUP_PROTOCOL");
    settings.putAll(protocol == null ? Map.of("heartbeat.interval.ms", 300) : Map.of("group.protocol", protocol));
    var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    consumer.subscribe(List.of(topic));
    return consumer;
  }

  private List<ConsumerRecord<String, String>> take(KafkaConsumer<String, String> consumer, int count) {
    while (polled.size() < count) {
      consumer.poll(Duration.ofMillis(100)).forEach(polled::add);
    }
    var records = new ArrayList<ConsumerRecord<String, String>>();
    while (records.size() < count) {
      records.add(polled.remove());
    }
    return records;
  }

  private Map<TopicPartition, OffsetAndMetadata> offsetsAfter(List<ConsumerRecord<String, String>> records) {
    var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
    for (var each : records) {
      offsets.put(new TopicPartition(topic, each.partition()), new OffsetAndMetadata(each.offset() + 1));
    }
    return offsets;
  }
}
