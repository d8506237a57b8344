package llap;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;
import org.apache.hadoop.hive.common.type.*;
import org.apache.hadoop.hive.serde2.io.*;
import org.apache.hadoop.hive.serde2.objectinspector.StandardUnionObjectInspector.StandardUnion;
import org.apache.hadoop.hive.serde2.typeinfo.*;
import org.apache.hadoop.io.BooleanWritable;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.FloatWritable;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;

/** An Arrow array of a request, as the objects of Hive's standard inspectors for writables. */
final class ArrayReader {
  static final BigInteger BILLION = BigInteger.valueOf(1_000_000_000);

  final int length;
  final List<ArrayReader> children = new ArrayList<>();
  private final ByteBuffer data;
  private final int validity;
  /** Where the values or the offsets are. */
  private int values;
  private final IntFunction<Object> reader;

  ArrayReader(Wire wire, TypeInfo type) {
    data = wire.request;
    length = wire.count();
    validity = wire.buffer();
    reader = type instanceof PrimitiveTypeInfo ? scalar(wire, (PrimitiveTypeInfo) type) : nested(wire, type);
  }

  /** A new object each time, since a function may keep it. */
  Object get(int row) {
    return validity < 0 || bit(validity, row) ? reader.apply(row) : null;
  }

  /** Where a list or a text begins. */
  int offset(int row) {
    return data.getInt(values + 4 * row);
  }

  private IntFunction<Object> nested(Wire wire, TypeInfo type) {
    switch (type.getCategory()) {
      case LIST:
        values = wire.buffer();
        ArrayReader items = child(wire, ((ListTypeInfo) type).getListElementTypeInfo());
        return row -> {
          List<Object> list = new ArrayList<>(offset(row + 1) - offset(row));
          for (int item = offset(row); item < offset(row + 1); item++) {
            list.add(items.get(item));
          }
          return list;
        };
      case MAP:
        values = wire.buffer();
        wire.count();
        wire.buffer();
        ArrayReader keys = child(wire, ((MapTypeInfo) type).getMapKeyTypeInfo());
        ArrayReader mapped = child(wire, ((MapTypeInfo) type).getMapValueTypeInfo());
        return row -> {
          Map<Object, Object> map = new LinkedHashMap<>();
          for (int entry = offset(row); entry < offset(row + 1); entry++) {
            map.put(keys.get(entry), mapped.get(entry));
          }
          return map;
        };
      case STRUCT:
        ((StructTypeInfo) type).getAllStructFieldTypeInfos().forEach(member -> child(wire, member));
        return row -> {
          List<Object> members = new ArrayList<>(children.size());
          children.forEach(member -> members.add(member.get(row)));
          return members;
        };
      default:
        ArrayReader tags = child(wire, TypeInfoFactory.byteTypeInfo);
        ((UnionTypeInfo) type).getAllUnionObjectTypeInfos().forEach(alternative -> child(wire, alternative));
        return row -> {
          byte tag = ((ByteWritable) tags.get(row)).get();
          return new StandardUnion(tag, children.get(tag + 1).get(row));
        };
    }
  }

  private ArrayReader child(Wire wire, TypeInfo type) {
    children.add(new ArrayReader(wire, type));
    return children.get(children.size() - 1);
  }

  private IntFunction<Object> scalar(Wire wire, PrimitiveTypeInfo type) {
    if (type.equals(TypeInfoFactory.voidTypeInfo)) {
      return row -> null;
    }
    int at = values = wire.buffer();
    switch (type.getPrimitiveCategory()) {
      case BOOLEAN:
        return row -> new BooleanWritable(bit(at, row));
      case BYTE:
        return row -> new ByteWritable(data.get(at + row));
      case SHORT:
        return row -> new ShortWritable(data.getShort(at + 2 * row));
      case INT:
        return row -> new IntWritable(data.getInt(at + 4 * row));
      case LONG:
        return row -> new LongWritable(data.getLong(at + 8 * row));
      case FLOAT:
        return row -> new FloatWritable(data.getFloat(at + 4 * row));
      case DOUBLE:
        return row -> new DoubleWritable(data.getDouble(at + 8 * row));
      case DATE:
        return row -> new DateWritableV2(data.getInt(at + 4 * row));
      case DECIMAL:
        return row -> decimal(row, ((DecimalTypeInfo) type).getScale());
      case TIMESTAMP:
        return row -> new TimestampWritableV2(this.<Timestamp>time(row, Timestamp::ofEpochSecond));
      case TIMESTAMPLOCALTZ:
        return row -> new TimestampLocalTZWritable(
            this.<TimestampTZ>time(row, (s, n) -> new TimestampTZ(s, n, ZoneOffset.UTC)));
      case INTERVAL_DAY_TIME:
        return row -> new HiveIntervalDayTimeWritable(this.<HiveIntervalDayTime>time(row, HiveIntervalDayTime::new));
      case INTERVAL_YEAR_MONTH:
        return row -> new HiveIntervalYearMonthWritable(new HiveIntervalYearMonth(data.getInt(at + 16 * row)));
      default:
        return text(type, Math.max(wire.buffer(), 0));
    }
  }

  private IntFunction<Object> text(PrimitiveTypeInfo type, int start) {
    byte[] bytes = data.array();
    IntFunction<String> string =
        row -> new String(bytes, start + offset(row), offset(row + 1) - offset(row), StandardCharsets.UTF_8);
    switch (type.getPrimitiveCategory()) {
      case BINARY:
        return row -> new BytesWritable(Arrays.copyOfRange(bytes, start + offset(row), start + offset(row + 1)));
      case CHAR:
        return row -> new HiveCharWritable(new HiveChar(string.apply(row), ((CharTypeInfo) type).getLength()));
      case VARCHAR:
        return row -> new HiveVarcharWritable(new HiveVarchar(string.apply(row), -1));
      default:
        return row -> {
          Text text = new Text();
          text.set(bytes, start + offset(row), offset(row + 1) - offset(row));
          return text;
        };
    }
  }

  private boolean bit(int start, int row) {
    return (data.get(start + (row >> 3)) >> (row & 7) & 1) != 0;
  }

  private HiveDecimalWritable decimal(int row, int scale) {
    HiveDecimalWritable decimal = new HiveDecimalWritable();
    if (isNarrow(row)) {
      decimal.setFromLongAndScale(low(row), scale);
    } else {
      decimal.set(HiveDecimal.create(wide(row), scale));
    }
    return decimal;
  }

  private <T> T time(int row, FromSeconds<T> make) {
    if (isNarrow(row)) {
      return make.of(Math.floorDiv(low(row), 1_000_000_000L), (int) Math.floorMod(low(row), 1_000_000_000L));
    }
    BigInteger nanos = wide(row).mod(BILLION);
    return make.of(wide(row).subtract(nanos).divide(BILLION).longValue(), nanos.intValue());
  }

  private long low(int row) {
    return data.getLong(values + 16 * row);
  }

  /** Whether 128 bits hold no more than their low half does. */
  private boolean isNarrow(int row) {
    return data.getLong(values + 16 * row + 8) == low(row) >> 63;
  }

  private BigInteger wide(int row) {
    return new BigInteger(ByteBuffer.allocate(16).putLong(data.getLong(values + 16 * row + 8)).putLong(low(row)).array());
  }

  private interface FromSeconds<T> {
    T of(long seconds, int nanos);
  }
}
