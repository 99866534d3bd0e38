// A sink connector that prints "sunk VALUE" for each record.

import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

public class PrintSink extends SinkConnector {
    Map<String, String> settings;

    @Override public String version() { return "1"; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public void start(Map<String, String> settings) { this.settings = settings; }
    @Override public void stop() {}
    @Override public Class<Printer> taskClass() { return Printer.class; }
    @Override public List<Map<String, String>> taskConfigs(int maxTasks) { return List.of(settings); }

    public static class Printer extends SinkTask {
        @Override public String version() { return "1"; }
        @Override public void start(Map<String, String> settings) {}
        @Override public void stop() {}

        @Override
        public void put(Collection<SinkRecord> records) {
            for (var record : records) {
                System.out.print("sunk " + record.value() + "\n");
            }
        }
    }
}
