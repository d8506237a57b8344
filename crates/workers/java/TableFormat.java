package llap;

import java.io.File;
import java.lang.reflect.Method;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Properties;
import java.util.stream.Collectors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.serde2.AbstractSerDe;
import org.apache.hadoop.hive.serde2.Deserializer;
import org.apache.hadoop.hive.serde2.objectinspector.ObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.ObjectInspectorConverters;
import org.apache.hadoop.hive.serde2.typeinfo.StructTypeInfo;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfo;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfoUtils;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.io.WritableUtils;
import org.apache.hadoop.mapred.*;
import org.apache.hadoop.util.ReflectionUtils;

/** A table's InputFormat and SerDe. */
final class TableFormat {
  /** Read once, because that is slow. */
  private static JobConf defaults;

  private final JobConf job;
  private final InputFormat<Object, Writable> input;
  private final Deserializer serde;
  private final StructTypeInfo declared;

  @SuppressWarnings("unchecked")
  TableFormat(Wire wire) throws Exception {
    Class<?> inputClass = Worker.load(wire.text());
    Class<?> serdeClass = Worker.load(wire.text());
    declared = (StructTypeInfo) wire.type();
    Properties properties = new Properties();
    properties.setProperty("serialization.format", "1");
    for (int left = wire.count(); left > 0; left--) {
      properties.setProperty(wire.text(), wire.text());
    }
    properties.setProperty("columns", String.join(",", declared.getAllStructFieldNames()));
    properties.setProperty("columns.types",
        declared.getAllStructFieldTypeInfos().stream().map(TypeInfo::getTypeName).collect(Collectors.joining(":")));
    properties.setProperty("columns.comments", declared.getAllStructFieldNames().stream().map(name -> " ")
        .collect(Collectors.joining("\0")));
    properties.setProperty("serialization.lib", serdeClass.getName());

    if (defaults == null) {
      defaults = new JobConf();
      defaults.size();
    }
    job = new JobConf(defaults);
    properties.stringPropertyNames().forEach(key -> job.set(key, properties.getProperty(key)));
    input = (InputFormat<Object, Writable>) ReflectionUtils.newInstance(inputClass, job);
    serde = (Deserializer) ReflectionUtils.newInstance(serdeClass, job);
    initialize(serde, job, properties);
  }

  /** Hive 4 no longer calls the method of two parameters that a SerDe for Hive 3 has. */
  static void initialize(Object serde, Configuration settings, Properties properties) throws Exception {
    Method current = initializer(serde.getClass(), Configuration.class, Properties.class, Properties.class);
    Method old = initializer(serde.getClass(), Configuration.class, Properties.class);
    if (current != null) {
      current.invoke(serde, settings, properties, null);
    }
    boolean hasCalledOld = current != null
        && (current.getDeclaringClass() != AbstractSerDe.class
            || initializer(AbstractSerDe.class, Configuration.class, Properties.class) != null);
    if (old != null && !hasCalledOld) {
      old.invoke(serde, settings, properties);
    }
  }

  private static Method initializer(Class<?> type, Class<?>... parameters) {
    try {
      return type.getMethod("initialize", parameters);
    } catch (NoSuchMethodException absent) {
      return null;
    }
  }

  void describe(Wire wire) throws Exception {
    String type = serde.getObjectInspector().getTypeName();
    wire.begin(Wire.VALUE).put(type).end();
  }

  void read(Wire wire) throws Exception {
    FileInputFormat.setInputPaths(job, new Path(new File(wire.text()).toURI()));
    ObjectInspector given = serde.getObjectInspector();
    ObjectInspector wanted = given.getTypeName().equals(declared.getTypeName())
        ? given
        : TypeInfoUtils.getStandardWritableObjectInspectorFromTypeInfo(declared);
    ObjectInspectorConverters.Converter converter = ObjectInspectorConverters.getConverter(given, wanted);
    ArrayWriter rows = new ArrayWriter(wanted);
    int header = job.getInt("skip.header.line.count", 0);
    int footer = job.getInt("skip.footer.line.count", 0);
    Deque<Writable> held = new ArrayDeque<>();
    for (InputSplit split : input.getSplits(job, 1)) {
      RecordReader<Object, Writable> reader = input.getRecordReader(split, job, Reporter.NULL);
      Object key = reader.createKey();
      for (Writable value = reader.createValue(); reader.next(key, value); ) {
        if (header > 0) {
          header--;
          continue;
        }
        held.add(footer > 0 ? WritableUtils.clone(value, job) : value);
        if (held.size() > footer) {
          rows.add(converter.convert(serde.deserialize(held.remove())));
        }
        if (rows.isFull()) {
          rows.moveTo(wire.begin(Wire.VALUE)).end().send();
        }
      }
      reader.close();
    }
    if (!rows.isEmpty()) {
      rows.moveTo(wire.begin(Wire.VALUE)).end();
    }
  }
}
