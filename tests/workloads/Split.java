import java.util.function.LongUnaryOperator;

/** Known answers: java Split MODE SECONDS. It starts when its input ends. */
public class Split {
    static final java.lang.management.ThreadMXBean THREADS = java.lang.management.ManagementFactory.getThreadMXBean();
    static volatile long sink;

    static long mix(long value) {
        for (int round = 0; round < 20; round++) value = (value ^ value >>> 29) * 0x9e3779b97f4a7c15L + round; // the hot line
        return value;
    }

    static long after(long milliseconds) {
        return THREADS.getCurrentThreadCpuTime() + milliseconds * 1_000_000;
    }

    static class Index {
        void hashBlock(long end) {
            while (THREADS.getCurrentThreadCpuTime() < end) for (int i = 0; i < 2000; i++) sink = mix(sink);
        }
    }

    static void parseLine(long end) {
        while (THREADS.getCurrentThreadCpuTime() < end) for (int i = 0; i < 2000; i++) sink = mix(sink);
    }

    static void checksum(long end) {
        while (THREADS.getCurrentThreadCpuTime() < end) for (int i = 0; i < 2000; i++) sink = mix(sink);
    }

    static void indexFile() { new Index().hashBlock(after(60)); }
    static void loadConfig() { parseLine(after(30)); }
    static void verify() { checksum(after(10)); }

    static long fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

    /** Short calls, through every kind of stub: virtual calls, copies, allocation, exceptions and deoptimisation. */
    static void calls(int turn) {
        LongUnaryOperator[] operators = {v -> v + 1, v -> v * 3, v -> v ^ 5, v -> v - 7};
        long[] numbers = new long[512];
        long sum = fibonacci(18);
        for (int i = 0; i < 3000; i++) sum = operators[turn < 2000 ? 0 : i & 3].applyAsLong(sum);
        for (int i = 0; i < 50; i++) System.arraycopy(numbers, 0, numbers, 1, 500);
        try {
            sum += Long.parseLong(String.format("%d%s", turn, turn % 8 == 0 ? "x" : ""));
        } catch (NumberFormatException wrong) {
            sum++;
        }
        sink = sum + numbers[7];
    }

    /** Its code is freed with its loader. */
    public static class Alpha implements Runnable {
        public void run() { long v = 1; for (int i = 0; i < 30_000_000; i++) v = v * 31 + (v >>> 7); if (v == 0) System.exit(1); }
    }

    public static class Omega implements Runnable {
        public void run() { long v = 1; for (int i = 0; i < 30_000_000; i++) v = v * 37 + (v >>> 7); if (v == 0) System.exit(1); }
    }

    static Runnable load(String name) throws Exception {
        System.gc();
        var loader = new java.net.URLClassLoader(new java.net.URL[] {new java.io.File(".").toURI().toURL()}, null);
        return (Runnable) loader.loadClass(name).getConstructor().newInstance();
    }

    static void first() throws Exception { Runnable code = load("Split$Alpha"); for (long end = after(500); after(0) < end; ) code.run(); }
    static void second() throws Exception { Runnable code = load("Split$Omega"); for (long end = after(500); after(0) < end; ) code.run(); }

    /** In stubs that have frames. */
    static void powers() { double v = 1; for (int i = 0; i < 20000; i++) v = Math.pow(v + 1.5, 0.7) + Math.sin(v); sink = (long) v; }

    static void nap() throws Exception { Thread.sleep(50); }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        long end = System.nanoTime() + (long) (Double.parseDouble(arguments[1]) * 1e9);
        for (int turn = 0; System.nanoTime() < end; turn++) {
            switch (arguments[0]) {
                case "split" -> { indexFile(); loadConfig(); verify(); }
                case "calls" -> calls(turn);
                case "powers" -> powers();
                case "unload" -> { first(); second(); }
                default -> nap();
            }
        }
        // The last samples are read while the process still exists.
        Thread.sleep(300);
    }
}
