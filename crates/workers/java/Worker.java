package llap;

import java.io.ByteArrayInputStream;
import java.io.EOFException;
import java.io.IOException;
import java.lang.reflect.Constructor;
import java.util.Collections;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Set;

/** The Java worker. It answers the daemon's requests, one at a time, with users' jars on its class path. */
public final class Worker {
  private static final int INSPECT = 1;
  private static final int OPEN = 2;
  private static final int FINISH = 6;
  private static final int CLOSE = 7;
  private static final int COLUMNS = 8;
  private static final int READ = 9;
  private static final int MOST_FRAMES = 24;

  private final Wire wire = new Wire();
  private final Map<Long, Function> instances = new HashMap<>();

  public static void main(String[] arguments) throws IOException {
    // Users' code that reads its input must not take a request.
    System.setIn(new ByteArrayInputStream(new byte[0]));
    Worker worker = new Worker();
    try {
      while (true) {
        worker.serve();
      }
    } catch (EOFException end) {
      Runtime.getRuntime().halt(0);
    }
  }

  private void serve() throws IOException {
    wire.receive();
    try {
      answer(wire.count());
      wire.begin(Wire.DONE).end();
    } catch (Throwable error) {
      // The daemon asks nothing more after a failure, and the trace may need the memory.
      instances.clear();
      wire.discard();
      wire.begin(Wire.FAILED).put(trace(error)).end();
    }
    wire.send();
  }

  private void answer(int verb) throws Exception {
    switch (verb) {
      case INSPECT:
        Function.inspect(wire);
        break;
      case OPEN:
        instances.put(wire.number(), Function.open(wire));
        break;
      case FINISH:
        instances.get(wire.number()).finish(wire);
        break;
      case CLOSE:
        instances.remove(wire.number()).close();
        break;
      case COLUMNS:
        new TableFormat(wire).describe(wire);
        break;
      case READ:
        new TableFormat(wire).read(wire);
        break;
      default:
        instances.get(wire.number()).apply(wire);
    }
  }

  static Class<?> load(String name) throws ClassNotFoundException {
    return Class.forName(name, false, Worker.class.getClassLoader());
  }

  static Object create(Class<?> type) throws ReflectiveOperationException {
    Constructor<?> constructor = type.getDeclaredConstructor();
    constructor.setAccessible(true);
    return constructor.newInstance();
  }

  /** The first cause comes first, since that is the user's, and no frame of ours is shown. */
  private static String trace(Throwable error) {
    StringBuilder text = new StringBuilder();
    Set<Throwable> seen = Collections.newSetFromMap(new IdentityHashMap<>());
    for (Throwable next = error; next != null && seen.add(next); next = next.getCause()) {
      StringBuilder own = new StringBuilder(next.toString());
      StackTraceElement[] frames = next.getStackTrace();
      for (int index = 0; index < Math.min(frames.length, MOST_FRAMES); index++) {
        if (frames[index].getClassName().startsWith("llap.")) {
          break;
        }
        own.append("\n\tat ").append(frames[index]);
      }
      text.insert(0, text.length() == 0 ? own : own.append("\nWrapped in: "));
    }
    return text.toString();
  }
}
