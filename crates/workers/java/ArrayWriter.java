package llap;

import java.math.BigInteger;
import java.math.RoundingMode;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.apache.hadoop.hive.common.type.*;
import org.apache.hadoop.hive.serde2.objectinspector.*;
import org.apache.hadoop.hive.serde2.objectinspector.primitive.*;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfoFactory;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.Text;

/** Builds an Arrow array of the objects that an inspector describes. It keeps none of them. */
final class ArrayWriter {
  /** How much is worth sending, where rows come in any number. */
  private static final int PIECE_ROWS = 32768;
  private static final int PIECE_BYTES = 8 << 20;

  private int length;
  private boolean hasNulls;
  private boolean isVoid;
  private final Wire.Bytes validity = new Wire.Bytes();
  /** Each is null unless the type has it. */
  private Wire.Bytes offsets;
  private Wire.Bytes values;
  /** Of each value, if that is fixed. It is 0 for bits. */
  private int width = -1;
  private final List<ArrayWriter> children = new ArrayList<>();
  private final Consumer<Object> writer;
  /** Gives null where Hive takes a value for NULL, as it does a decimal that has too many digits. */
  private PrimitiveObjectInspector unwrapper;

  ArrayWriter(ObjectInspector inspector) {
    boolean isScalar = inspector instanceof PrimitiveObjectInspector;
    writer = isScalar ? scalar((PrimitiveObjectInspector) inspector) : nested(inspector);
    clear();
  }

  /** For a map's entries. */
  private ArrayWriter(ObjectInspector key, ObjectInspector value) {
    boolean hasVoidKeys = key instanceof VoidObjectInspector;
    ArrayWriter keys = child(hasVoidKeys ? PrimitiveObjectInspectorFactory.javaBooleanObjectInspector : key);
    ArrayWriter mapped = child(value);
    writer = entry -> {
      keys.add(((Map.Entry<?, ?>) entry).getKey());
      mapped.add(((Map.Entry<?, ?>) entry).getValue());
    };
  }

  void add(Object value) {
    if (unwrapper != null && value != null) {
      value = unwrapper.getPrimitiveJavaObject(value);
    }
    boolean isValid = value != null && !isVoid;
    addBit(validity, isValid);
    if (isValid) {
      writer.accept(value);
    } else {
      hasNulls = true;
      addNothing();
    }
    if (offsets != null) {
      offsets.room(4).putInt(values != null ? values.size() : children.get(0).length);
    }
    length++;
  }

  boolean isEmpty() {
    return length == 0;
  }

  boolean isFull() {
    return length >= PIECE_ROWS || bytes() >= PIECE_BYTES;
  }

  /** Also empties it. */
  Wire moveTo(Wire wire) {
    wire.put(length).put(validity.buffer.array(), hasNulls && !isVoid ? validity.size() : 0);
    for (Wire.Bytes buffer : new Wire.Bytes[] {offsets, values}) {
      if (buffer != null) {
        wire.put(buffer.buffer.array(), buffer.size());
      }
    }
    children.forEach(child -> child.moveTo(wire));
    clear();
    return wire;
  }

  private long bytes() {
    long bytes = values == null ? 0 : values.size();
    for (ArrayWriter child : children) {
      bytes += child.bytes();
    }
    return bytes;
  }

  private void clear() {
    length = 0;
    hasNulls = false;
    validity.clear();
    if (values != null) {
      values.clear();
    }
    if (offsets != null) {
      offsets.clear();
      offsets.zeros(4);
    }
  }

  private void addBit(Wire.Bytes bits, boolean bit) {
    if ((length & 7) == 0) {
      bits.zeros(1);
    }
    if (bit) {
      bits.buffer.array()[length >> 3] |= 1 << (length & 7);
    }
  }

  private void addNothing() {
    if (width == 0) {
      addBit(values, false);
    } else if (width > 0) {
      values.zeros(width);
    } else if (offsets == null) {
      children.forEach(member -> member.add(null));
    }
  }

  private ArrayWriter child(ObjectInspector inspector) {
    children.add(new ArrayWriter(inspector));
    return children.get(children.size() - 1);
  }

  private Consumer<Object> nested(ObjectInspector inspector) {
    switch (inspector.getCategory()) {
      case LIST:
        offsets = new Wire.Bytes();
        ListObjectInspector list = (ListObjectInspector) inspector;
        ArrayWriter items = child(list.getListElementObjectInspector());
        return value -> {
          for (int index = 0, size = list.getListLength(value); index < size; index++) {
            items.add(list.getListElement(value, index));
          }
        };
      case MAP:
        offsets = new Wire.Bytes();
        MapObjectInspector map = (MapObjectInspector) inspector;
        children.add(new ArrayWriter(map.getMapKeyObjectInspector(), map.getMapValueObjectInspector()));
        return value -> map.getMap(value).entrySet().forEach(children.get(0)::add);
      case STRUCT:
        StructObjectInspector struct = (StructObjectInspector) inspector;
        List<? extends StructField> fields = struct.getAllStructFieldRefs();
        fields.forEach(field -> child(field.getFieldObjectInspector()));
        return value -> {
          for (int index = 0; index < fields.size(); index++) {
            children.get(index).add(struct.getStructFieldData(value, fields.get(index)));
          }
        };
      default:
        UnionObjectInspector union = (UnionObjectInspector) inspector;
        ArrayWriter tags = child(PrimitiveObjectInspectorFactory.javaByteObjectInspector);
        union.getObjectInspectors().forEach(this::child);
        return value -> {
          byte tag = union.getTag(value);
          tags.add(tag);
          for (int index = 1; index < children.size(); index++) {
            children.get(index).add(index - 1 == tag ? union.getField(value) : null);
          }
        };
    }
  }

  private Consumer<Object> scalar(PrimitiveObjectInspector of) {
    if (of.getTypeInfo().equals(TypeInfoFactory.voidTypeInfo)) {
      isVoid = true;
      return null;
    }
    values = new Wire.Bytes();
    switch (of.getPrimitiveCategory()) {
      case BOOLEAN:
        return fixed(0, value -> addBit(values, ((BooleanObjectInspector) of).get(value)));
      case BYTE:
        return fixed(1, value -> values.room(1).put(((ByteObjectInspector) of).get(value)));
      case SHORT:
        return fixed(2, value -> values.room(2).putShort(((ShortObjectInspector) of).get(value)));
      case INT:
        return fixed(4, value -> values.room(4).putInt(((IntObjectInspector) of).get(value)));
      case LONG:
        return fixed(8, value -> values.room(8).putLong(((LongObjectInspector) of).get(value)));
      case FLOAT:
        return fixed(4, value -> values.room(4).putFloat(((FloatObjectInspector) of).get(value)));
      case DOUBLE:
        return fixed(8, value -> values.room(8).putDouble(((DoubleObjectInspector) of).get(value)));
      case BINARY:
        offsets = new Wire.Bytes();
        return value -> {
          BytesWritable bytes = ((BinaryObjectInspector) of).getPrimitiveWritableObject(value);
          addBytes(bytes.getBytes(), bytes.getLength());
        };
      case STRING:
        if (!of.preferWritable()) {
          return unwrapped(of);
        }
        offsets = new Wire.Bytes();
        return value -> {
          Text text = ((StringObjectInspector) of).getPrimitiveWritableObject(value);
          addBytes(text.getBytes(), text.getLength());
        };
      default:
        return unwrapped(of);
    }
  }

  private Consumer<Object> unwrapped(PrimitiveObjectInspector of) {
    unwrapper = of;
    switch (of.getPrimitiveCategory()) {
      case DATE:
        return fixed(4, value -> values.room(4).putInt(((Date) value).toEpochDay()));
      case DECIMAL:
        return fixed(16, value -> addWide(
            ((HiveDecimal) value).bigDecimalValue().setScale(of.scale(), RoundingMode.HALF_UP).unscaledValue()));
      case TIMESTAMP:
        return fixed(16, value -> addTime(((Timestamp) value).toEpochSecond(), ((Timestamp) value).getNanos()));
      case TIMESTAMPLOCALTZ:
        return fixed(16, value -> addTime(((TimestampTZ) value).getEpochSecond(), ((TimestampTZ) value).getNanos()));
      case INTERVAL_DAY_TIME:
        return fixed(16, value ->
            addTime(((HiveIntervalDayTime) value).getTotalSeconds(), ((HiveIntervalDayTime) value).getNanos()));
      case INTERVAL_YEAR_MONTH:
        return fixed(16, value ->
            values.room(16).putInt(((HiveIntervalYearMonth) value).getTotalMonths()).putInt(0).putLong(0));
      default:
        offsets = new Wire.Bytes();
        return value -> {
          byte[] bytes = value.toString().getBytes(StandardCharsets.UTF_8);
          addBytes(bytes, bytes.length);
        };
    }
  }

  private Consumer<Object> fixed(int bytes, Consumer<Object> write) {
    width = bytes;
    return write;
  }

  private void addBytes(byte[] bytes, int size) {
    values.room(size).put(bytes, 0, size);
  }

  private void addTime(long seconds, int nanos) {
    if (Math.abs(seconds) < Long.MAX_VALUE / 2_000_000_000L) {
      long total = seconds * 1_000_000_000L + nanos;
      values.room(16).putLong(total).putLong(total >> 63);
    } else {
      addWide(BigInteger.valueOf(seconds).multiply(ArrayReader.BILLION).add(BigInteger.valueOf(nanos)));
    }
  }

  private void addWide(BigInteger value) {
    values.room(16).putLong(value.longValue()).putLong(value.shiftRight(64).longValue());
  }
}
