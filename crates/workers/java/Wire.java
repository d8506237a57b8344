package llap;

import java.io.DataInputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfo;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfoFactory;

/** Messages to and from the daemon, over standard input. crates/workers/src/wire.rs describes them. */
final class Wire {
  static final int DONE = 0;
  static final int VALUE = 1;
  static final int FAILED = 2;
  private static final int WORD = 8;

  private final DataInputStream in = new DataInputStream(new FileInputStream(FileDescriptor.in));
  private final OutputStream out = new FileOutputStream(FileDescriptor.in);
  /** The request. The next one overwrites it. */
  ByteBuffer request = wrap(new byte[0]);
  private final Bytes replies = new Bytes();
  private int replyStart;

  void receive() throws IOException {
    int size = Math.toIntExact(Long.reverseBytes(in.readLong()));
    request = wrap(size <= request.capacity() ? request.array() : new byte[size]);
    in.readFully(request.array(), 0, size);
  }

  long number() {
    return request.getLong();
  }

  int count() {
    return Math.toIntExact(number());
  }

  /** Passes over a buffer, and gives its place in the request, or -1 if it is empty. */
  int buffer() {
    int size = count();
    int start = request.position();
    ((java.nio.Buffer) request).position(start + size + (-size & (WORD - 1)));
    return size == 0 ? -1 : start;
  }

  String text() {
    int size = (int) request.getLong(request.position());
    return new String(request.array(), Math.max(buffer(), 0), size, StandardCharsets.UTF_8);
  }

  TypeInfo type() {
    String name = text();
    List<String> names = new ArrayList<>();
    List<TypeInfo> children = new ArrayList<>();
    for (int left = count(); left > 0; left--) {
      names.add(text());
      children.add(type());
    }
    switch (name) {
      case "array":
        return TypeInfoFactory.getListTypeInfo(children.get(0));
      case "map":
        return TypeInfoFactory.getMapTypeInfo(keyType(children.get(0)), children.get(1));
      case "struct":
        return TypeInfoFactory.getStructTypeInfo(names, children);
      case "uniontype":
        return TypeInfoFactory.getUnionTypeInfo(children);
      case "timestamp with local time zone":
        return TypeInfoFactory.timestampLocalTZTypeInfo;
      default:
        return TypeInfoFactory.getPrimitiveTypeInfo(name);
    }
  }

  /** Arrow has no keys of the type VOID. */
  private static TypeInfo keyType(TypeInfo key) {
    return key.equals(TypeInfoFactory.voidTypeInfo) ? TypeInfoFactory.booleanTypeInfo : key;
  }

  Wire begin(int kind) {
    replyStart = replies.size();
    return put(0).put(kind);
  }

  Wire put(long number) {
    replies.room(WORD).putLong(number);
    return this;
  }

  Wire put(String text) {
    byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
    return put(bytes, bytes.length);
  }

  Wire put(byte[] bytes, int size) {
    put(size);
    replies.room(size).put(bytes, 0, size);
    replies.zeros(-size & (WORD - 1));
    return this;
  }

  Wire end() {
    replies.buffer.putLong(replyStart, replies.size() - replyStart - WORD);
    return this;
  }

  /** Sends the replies that have been ended. */
  void send() throws IOException {
    out.write(replies.buffer.array(), 0, replies.size());
    discard();
  }

  void discard() {
    replies.clear();
  }

  private static ByteBuffer wrap(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  /** A buffer that grows. */
  static final class Bytes {
    ByteBuffer buffer = wrap(new byte[256]);

    ByteBuffer room(int size) {
      if (buffer.remaining() < size) {
        int used = size();
        buffer = wrap(Arrays.copyOf(buffer.array(), Math.max(Math.addExact(used, size), 2 * used)));
        ((java.nio.Buffer) buffer).position(used);
      }
      return buffer;
    }

    void zeros(int size) {
      ByteBuffer roomy = room(size);
      for (int left = size; left > 0; left--) {
        roomy.put((byte) 0);
      }
    }

    int size() {
      return buffer.position();
    }

    void clear() {
      // Java 8 lacks the override in ByteBuffer, which a later compiler would choose.
      ((java.nio.Buffer) buffer).clear();
    }
  }
}
