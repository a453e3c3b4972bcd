import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/**
 * A managed cluster's rules, for some topics of the broker that the tests share.
 * Those named capped* and strict* have limits. Once NAME.lock is made, no NAME.* can be changed.
 */
public class ManagedPolicy implements CreateTopicPolicy, AlterConfigPolicy {
    private static final Set<String> LOCKED = ConcurrentHashMap.newKeySet();

    @Override
    public void validate(CreateTopicPolicy.RequestMetadata request) {
        check(request.topic(), request.configs());
        if (request.topic().endsWith(".lock")) {
            LOCKED.add(ledger(request.topic()));
        }
    }

    @Override
    public void validate(AlterConfigPolicy.RequestMetadata request) {
        if (LOCKED.contains(ledger(request.resource().name()))) {
            throw new PolicyViolationException("only an administrator may change this topic");
        }
        check(request.resource().name(), request.configs());
    }

    private static String ledger(String topic) {
        return topic.split("\\.")[0];
    }

    private static void check(String topic, Map<String, String> settings) {
        if (topic.startsWith("capped") || topic.startsWith("strict")) {
            within(settings, "max.message.bytes", 0, 8 << 20);
            within(settings, "segment.ms", 4 * 3_600_000, Long.MAX_VALUE);
            if (settings.containsKey("flush.messages")) {
                throw new PolicyViolationException("flush.messages cannot be set");
            }
        }
        if (topic.startsWith("strict")) {
            within(settings, "retention.ms", 0, Long.MAX_VALUE);
        }
    }

    private static void within(Map<String, String> settings, String name, long least, long most) {
        String value = settings.get(name);
        if (value != null && (Long.parseLong(value) < least || Long.parseLong(value) > most)) {
            throw new PolicyViolationException(name + " is out of range");
        }
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
