import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;

/**
 * Runs Kafka's tools one after another in one JVM, which saves seconds for each.
 *
 * <p>A line of input has a main class, the tool's standard input and its arguments. The line that answers it has the
 * exit code, standard output and standard error. Fields are in Base64, with a space between them.
 */
public final class Toolbox {
    private static final ByteArrayOutputStream OUT = new ByteArrayOutputStream();
    private static final ByteArrayOutputStream ERR = new ByteArrayOutputStream();
    private static final List<Runnable> HOOKS = new ArrayList<>();
    private static Integer exitCode;

    /** Unwinds a tool that asked to exit. */
    private static final class Exited extends Error {
        Exited() {
            super(null, null, false, false);
        }
    }

    public static void main(String[] unused) throws Exception {
        BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
        PrintStream answers = System.out;
        System.setOut(lasting(OUT));
        System.setErr(lasting(ERR));
        org.apache.kafka.common.utils.internals.Exit.setExitProcedure((code, message) -> {
            if (exitCode == null) {
                exitCode = code;
            }
            throw new Exited();
        });
        org.apache.kafka.common.utils.internals.Exit.setShutdownHookAdder((name, hook) -> HOOKS.add(hook));

        for (String line; (line = commands.readLine()) != null; ) {
            String[] fields = Arrays.stream(line.split(" ", -1)).map(Toolbox::decode).toArray(String[]::new);
            System.setIn(new ByteArrayInputStream(fields[1].getBytes(StandardCharsets.UTF_8)));
            run(fields[0], Arrays.copyOfRange(fields, 2, fields.length));
            answers.println(encode(exitCode.toString().getBytes(StandardCharsets.UTF_8)) + " " + drain(OUT) + " " + drain(ERR));
        }
    }

    private static void run(String tool, String[] arguments) throws ReflectiveOperationException {
        exitCode = null;
        Method main = Class.forName(tool).getMethod("main", String[].class);
        int fallback = 0;
        try {
            main.invoke(null, (Object) arguments);
        } catch (InvocationTargetException thrown) {
            if (!(thrown.getCause() instanceof Exited)) {
                thrown.getCause().printStackTrace();
                fallback = 1;
            }
        }
        HOOKS.forEach(Runnable::run);
        HOOKS.clear();
        if (exitCode == null) {
            exitCode = fallback;
        }
    }

    /** Returns a stream that survives a tool's closing it. */
    private static PrintStream lasting(ByteArrayOutputStream buffer) {
        return new PrintStream(buffer, true, StandardCharsets.UTF_8) {
            @Override
            public void close() {
                flush();
            }
        };
    }

    private static String drain(ByteArrayOutputStream buffer) {
        String encoded = encode(buffer.toByteArray());
        buffer.reset();
        return encoded;
    }

    private static String encode(byte[] bytes) {
        return Base64.getEncoder().encodeToString(bytes);
    }

    private static String decode(String field) {
        return new String(Base64.getDecoder().decode(field), StandardCharsets.UTF_8);
    }
}
