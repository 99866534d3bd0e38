// A Kafka Streams application: ViewCounter PROPERTIES_FILE
//
// It joins "views" (view id -> user) with the table "users" (user -> region), and writes each result to "located"
// (view id -> region). It counts the views of each region by the minute, and writes every new count to "counts"
// ("region@window start" -> count). Both the join and the count need a repartition topic and a store with a changelog.

import java.io.FileReader;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StateRestoreListener;

public class ViewCounter implements StateRestoreListener {
    public static void main(String[] args) throws Exception {
        var builder = new StreamsBuilder();
        var located = builder.<String, String>stream("views")
            .map((view, user) -> KeyValue.pair(user, view))
            .join(builder.<String, String>table("users", Materialized.as("users")), (view, region) -> view + " " + region)
            .map((user, pair) -> KeyValue.pair(pair.split(" ")[0], pair.split(" ")[1]));
        located.to("located");
        located.groupBy((view, region) -> region)
            .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofDays(1)))
            .count(Materialized.as("counts"))
            .toStream()
            .map((window, count) -> KeyValue.pair(window.key() + "@" + window.window().start(), count.toString()))
            .to("counts");

        var settings = new Properties();
        settings.load(new FileReader(args[0]));
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        var streams = new KafkaStreams(builder.build(), settings);
        streams.setGlobalStateRestoreListener(new ViewCounter());
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }

    @Override
    public void onRestoreStart(TopicPartition changelog, String store, long from, long to) {}

    @Override
    public void onBatchRestored(TopicPartition changelog, String store, long offset, long count) {}

    @Override
    public void onRestoreEnd(TopicPartition changelog, String store, long count) {
        if (count > 0) {
            System.out.println("restored " + store + " " + count);
        }
    }
}
