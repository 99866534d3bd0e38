// One member of a consumer group that reads a topic to its end: CorpusMember BROKER TOPIC GROUP MEMBERS
// For each record it prints the partition, the offset, the key and the value, with a tab between them.

import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

public class CorpusMember implements ConsumerRebalanceListener {
    final KafkaConsumer<byte[], byte[]> consumer;
    final int share;
    // The end offsets of this member's share, once the group is complete.
    Map<TopicPartition, Long> ends;

    CorpusMember(KafkaConsumer<byte[], byte[]> consumer, int share) {
        this.consumer = consumer;
        this.share = share;
    }

    public static void main(String[] args) throws Exception {
        String topic = args[1];
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "group.id", args[2], "auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
             var out = new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 1 << 16)) {
            var member = new CorpusMember(consumer, consumer.partitionsFor(topic).size() / Integer.parseInt(args[3]));
            consumer.subscribe(List.of(topic), member);
            while (!member.done()) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    out.write((record.partition() + "\t" + record.offset() + "\t").getBytes());
                    out.write(record.key());
                    out.write('\t');
                    out.write(record.value());
                    out.write('\n');
                }
            }
            consumer.commitSync();
        }
    }

    boolean done() {
        return ends != null && ends.entrySet().stream().allMatch(
            end -> consumer.assignment().contains(end.getKey()) && consumer.position(end.getKey()) >= end.getValue());
    }

    // The first member to join waits for the others, so that each has work.
    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        if (ends == null && partitions.size() == share) {
            ends = consumer.endOffsets(partitions);
        } else if (ends == null) {
            consumer.pause(partitions);
        }
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        consumer.resume(partitions);
    }
}
