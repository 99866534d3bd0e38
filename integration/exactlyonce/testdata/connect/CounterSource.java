// A source connector that writes the numbers 0, 1, 2, ... to the topic "numbers", and goes on from its stored offset.

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

public class CounterSource extends SourceConnector {
    @Override public String version() { return "1"; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public void start(Map<String, String> settings) {}
    @Override public void stop() {}
    @Override public Class<Counter> taskClass() { return Counter.class; }
    @Override public List<Map<String, String>> taskConfigs(int maxTasks) { return List.of(Map.of()); }
    @Override public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) { return ExactlyOnceSupport.SUPPORTED; }

    public static class Counter extends SourceTask {
        static final Map<String, String> PARTITION = Map.of("counter", "only");
        long next;

        @Override public String version() { return "1"; }
        @Override public void stop() {}

        @Override
        public void start(Map<String, String> settings) {
            var offset = context.offsetStorageReader().offset(PARTITION);
            next = offset == null ? 0 : (Long) offset.get("next");
        }

        // Each poll is one transaction. The pause lets the producer's sender thread come to rest after the last one. That
        // thread checks for unsent batches before it takes the lock under which it picks an EndTxn; a whole transaction in
        // between gets its commit sent ahead of its records, which any broker refuses.
        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(20);
            List<SourceRecord> records = new ArrayList<>();
            for (int i = 0; i < 10; i++, next++) {
                records.add(new SourceRecord(PARTITION, Map.of("next", next + 1), "numbers", Schema.STRING_SCHEMA, Long.toString(next)));
            }
            return records;
        }
    }
}
