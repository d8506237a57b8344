package llap;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.hive.ql.exec.Description;
import org.apache.hadoop.hive.ql.exec.MapredContext;
import org.apache.hadoop.hive.ql.exec.UDAF;
import org.apache.hadoop.hive.ql.exec.UDF;
import org.apache.hadoop.hive.ql.metadata.HiveException;
import org.apache.hadoop.hive.ql.udf.UDFType;
import org.apache.hadoop.hive.ql.udf.generic.*;
import org.apache.hadoop.hive.serde2.objectinspector.*;
import org.apache.hadoop.hive.serde2.objectinspector.primitive.PrimitiveObjectInspectorFactory;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfo;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfoUtils;
import org.apache.hadoop.mapred.JobConf;

/** One instance of a user's function, which knows the types of its arguments. */
abstract class Function {
  private static final int SCALAR = 0;
  private static final int AGGREGATE = 1;
  private static final int TABLE = 2;

  ObjectInspector result;

  static void inspect(Wire wire) throws Exception {
    Class<?> type = Worker.load(wire.text());
    Description description = type.getAnnotation(Description.class);
    int kind = kindOf(type);
    wire.begin(Wire.VALUE).put(kind);
    wire.put(description == null ? "" : description.value());
    wire.put(description == null ? "" : description.extended()).end();
  }

  static Function open(Wire wire) throws Exception {
    int kind = wire.count();
    String name = wire.text();
    Class<?> type = Worker.load(wire.text());
    Arguments arguments = new Arguments(wire);
    Function function = kind == SCALAR ? new Scalar(name, type, arguments)
        : kind == AGGREGATE ? new Aggregate(type, arguments) : new Table(type, arguments, wire);
    UDFType traits = type.getAnnotation(UDFType.class);
    boolean isStateful = traits != null && traits.stateful();
    boolean isDeterministic = traits == null || (traits.deterministic() && !traits.runtimeConstant() && !isStateful);
    wire.begin(Wire.VALUE).put(function.result.getTypeName());
    wire.put(isDeterministic ? 1 : 0).put(isStateful ? 1 : 0).put(1).end();
    return function;
  }

  /** Answers CALL, AGGREGATE or GENERATE, as fits its kind. */
  abstract void apply(Wire wire) throws Exception;

  void finish(Wire wire) throws Exception {}

  void close() throws Exception {}

  private static int kindOf(Class<?> type) {
    if (UDF.class.isAssignableFrom(type) || GenericUDF.class.isAssignableFrom(type)) {
      return SCALAR;
    }
    if (UDAF.class.isAssignableFrom(type) || GenericUDAFResolver.class.isAssignableFrom(type)) {
      return AGGREGATE;
    }
    if (GenericUDTF.class.isAssignableFrom(type)) {
      return TABLE;
    }
    throw new IllegalArgumentException(type.getName() + " is not a UDF, a UDAF or a UDTF");
  }

  /** Null unless the object's class has a configure of its own, because Hadoop's settings load slowly. */
  static MapredContext contextFor(Object function, Class<?> base) throws NoSuchMethodException {
    boolean wantsOne = function.getClass().getMethod("configure", MapredContext.class).getDeclaringClass() != base;
    return wantsOne ? MapredContext.init(true, new JobConf()) : null;
  }

  /** The arguments of a call. Constants come once, and the others as an array in each request. */
  static final class Arguments {
    final ObjectInspector[] inspectors;
    /** Those of the current row. */
    final Object[] values;
    final List<TypeInfo> inputTypes = new ArrayList<>();
    private final int[] inputPlaces;

    Arguments(Wire wire) {
      int count = wire.count();
      inspectors = new ObjectInspector[count];
      values = new Object[count];
      inputPlaces = new int[count];
      for (int place = 0; place < count; place++) {
        TypeInfo type = wire.type();
        inspectors[place] = TypeInfoUtils.getStandardWritableObjectInspectorFromTypeInfo(type);
        if (wire.number() == 0) {
          inputPlaces[inputTypes.size()] = place;
          inputTypes.add(type);
          continue;
        }
        values[place] = new ArrayReader(wire, type).get(0);
        if (type.getCategory() != ObjectInspector.Category.UNION) {
          inspectors[place] = ObjectInspectorUtils.getConstantObjectInspector(inspectors[place], values[place]);
        }
      }
    }

    List<ArrayReader> read(Wire wire) {
      List<ArrayReader> arrays = new ArrayList<>();
      inputTypes.forEach(type -> arrays.add(new ArrayReader(wire, type)));
      return arrays;
    }

    Object[] at(List<ArrayReader> arrays, int row) {
      for (int input = 0; input < arrays.size(); input++) {
        values[inputPlaces[input]] = arrays.get(input).get(row);
      }
      return values;
    }

    List<String> names(int count) {
      String[] names = new String[count];
      Arrays.setAll(names, place -> "_col" + place);
      return Arrays.asList(names);
    }
  }

  private static final class Scalar extends Function {
    private final Arguments arguments;
    private final GenericUDF function;
    private final GenericUDF.DeferredObject[] deferred;
    private final ArrayWriter results;

    Scalar(String name, Class<?> type, Arguments arguments) throws Exception {
      this.arguments = arguments;
      boolean isOld = UDF.class.isAssignableFrom(type);
      function = isOld ? new GenericUDFBridge(name, false, type.getName()) : (GenericUDF) Worker.create(type);
      MapredContext context = contextFor(function, GenericUDF.class);
      if (context != null) {
        function.configure(context);
      }
      result = function.initialize(arguments.inspectors);
      results = new ArrayWriter(result);
      deferred = new GenericUDF.DeferredObject[arguments.values.length];
      Arrays.setAll(deferred, place -> new GenericUDF.DeferredObject() {
        @Override
        public void prepare(int version) {}

        @Override
        public Object get() {
          return arguments.values[place];
        }
      });
    }

    @Override
    void apply(Wire wire) throws HiveException {
      int rows = wire.count();
      List<ArrayReader> arrays = arguments.read(wire);
      for (int row = 0; row < rows; row++) {
        arguments.at(arrays, row);
        results.add(function.evaluate(deferred));
      }
      results.moveTo(wire.begin(Wire.VALUE)).end();
    }

    @Override
    void close() throws IOException {
      function.close();
    }
  }

  private static final class Table extends Function {
    private final Arguments arguments;
    private final GenericUDTF function;
    private final ArrayWriter sources = new ArrayWriter(PrimitiveObjectInspectorFactory.javaIntObjectInspector);
    private final ArrayWriter made;
    private int source;

    Table(Class<?> type, Arguments arguments, Wire wire) throws Exception {
      this.arguments = arguments;
      function = (GenericUDTF) Worker.create(type);
      MapredContext context = contextFor(function, GenericUDTF.class);
      if (context != null) {
        function.configure(context);
      }
      List<String> names = arguments.names(arguments.inspectors.length);
      result = function.initialize(
          ObjectInspectorFactory.getStandardStructObjectInspector(names, Arrays.asList(arguments.inspectors)));
      made = new ArrayWriter(result);
      function.setCollector(row -> {
        sources.add(source);
        made.add(row);
        if (made.isFull()) {
          try {
            flush(wire).send();
          } catch (IOException error) {
            throw new HiveException(error);
          }
        }
      });
    }

    @Override
    void apply(Wire wire) throws HiveException {
      int rows = wire.count();
      List<ArrayReader> arrays = arguments.read(wire);
      for (source = 0; source < rows; source++) {
        function.process(arguments.at(arrays, source));
      }
      flush(wire);
    }

    @Override
    void finish(Wire wire) throws HiveException {
      source = 0;
      function.close();
      flush(wire);
    }

    private Wire flush(Wire wire) {
      return made.isEmpty() ? wire : made.moveTo(sources.moveTo(wire.begin(Wire.VALUE))).end();
    }
  }
}
