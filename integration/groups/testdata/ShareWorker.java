// A member of a share group: ShareWorker BROKERS TOPIC GROUP
//
// It prints "seen OFFSET" for each record. It releases every tenth record at its first delivery, and prints
// "released OFFSET". It accepts all others, and prints "accepted OFFSET" for those once the broker has confirmed that.

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

public class ShareWorker {
    public static void main(String[] args) {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "group.id", args[2], "share.acknowledgement.mode", "explicit");
        var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(args[1]));
        while (true) {
            var accepted = new ArrayList<Long>();
            for (var record : consumer.poll(Duration.ofSeconds(1))) {
                System.out.println("seen " + record.offset());
                if (record.offset() % 10 == 0 && record.deliveryCount().orElseThrow() == 1) {
                    consumer.acknowledge(record, AcknowledgeType.RELEASE);
                    System.out.println("released " + record.offset());
                } else {
                    consumer.acknowledge(record, AcknowledgeType.ACCEPT);
                    accepted.add(record.offset());
                }
            }
            var errors = consumer.commitSync().values();
            if (!errors.isEmpty() && errors.stream().allMatch(Optional::isEmpty)) {
                accepted.forEach(offset -> System.out.println("accepted " + offset));
            }
        }
    }
}
